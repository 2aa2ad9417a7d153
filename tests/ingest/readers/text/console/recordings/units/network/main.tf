resource "terraform_data" "network" {}

resource "terraform_data" "check" {
  input = terraform_data.network.id
  provisioner "local-exec" {
    command = "sleep 1"
  }
}
