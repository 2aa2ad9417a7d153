variable "name" {}

resource "terraform_data" "core" {
  input = var.name
}

resource "terraform_data" "unexported" {}

module "probe" {
  source = "./probe"
  count  = 2
  target = terraform_data.core.id
}

output "id" {
  value = terraform_data.core.id
}
