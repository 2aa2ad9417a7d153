# The producer. It is applied in two workspaces, whose addresses and outputs are alike.

variable "db_password" {
  sensitive = true
  default   = "fake-Heron-51c0de77-default"
}

variable "cidr" {
  default = "10.0.0.0/16"
}

resource "terraform_data" "vpc" {
  triggers_replace = var.cidr
}

resource "terraform_data" "subnet" {
  for_each = toset(["a", "b"])
  input    = { vpc = terraform_data.vpc.id, zone = each.key }
}

resource "terraform_data" "topic" {}

resource "terraform_data" "bucket" {
  input = "acme-${terraform.workspace}-artifacts"
}

resource "terraform_data" "gateway" {
  input = terraform_data.vpc.id
}

resource "terraform_data" "password" {
  input = var.db_password
}

locals {
  subnet_ids = [for subnet in terraform_data.subnet : subnet.id]
  topic_url  = "https://topics.example/${terraform_data.topic.id}"
}

output "vpc_id" {
  value = terraform_data.vpc.id
}

output "subnet_ids" {
  value = local.subnet_ids
}

output "topic_url" {
  value = local.topic_url
}

output "bucket" {
  value = terraform_data.bucket.output
}

output "size" {
  value = length(local.subnet_ids)
}

output "db_password" {
  value     = terraform_data.password.input
  sensitive = true
}
