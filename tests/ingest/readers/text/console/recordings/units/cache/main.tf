resource "terraform_data" "cache" {}

resource "terraform_data" "check" {
  input = terraform_data.cache.id
  provisioner "local-exec" {
    command = "exit 1"
  }
}
