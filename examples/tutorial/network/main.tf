# terraform_data is built in, so this needs no provider and no cloud account.

variable "cidr" {
  default = "10.0.0.0/16"
}

resource "terraform_data" "vpc" {
  triggers_replace = var.cidr
}

resource "terraform_data" "subnet" {
  triggers_replace = terraform_data.vpc.id
}

output "subnet_id" {
  value = terraform_data.subnet.id
}
