resource "terraform_data" "queue" {}

resource "terraform_data" "check" {
  input = terraform_data.queue.id
  provisioner "local-exec" {
    command = "sleep 1"
  }
}
