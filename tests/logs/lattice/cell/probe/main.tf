variable "target" {}

resource "terraform_data" "check" {
  input = var.target
}

resource "terraform_data" "idle" {}
