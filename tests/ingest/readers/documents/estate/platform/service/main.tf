variable "vpc_id" {}

resource "terraform_data" "group" {
  input = var.vpc_id
}

resource "terraform_data" "logs" {}

output "group_id" {
  value = terraform_data.group.id
}
