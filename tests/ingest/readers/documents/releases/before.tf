variable "token" {
  default = "fake-Otter-9d41b7e2-default"
}

provider "null" {}

provider "null" {
  alias = "far"
}

resource "null_resource" "base" {
  triggers = { token = var.token }
}

resource "null_resource" "hidden" {
  count    = 2
  triggers = { base = local.base }
}

resource "null_resource" "middle" {
  triggers = { old = null_resource.old.id }
}

resource "null_resource" "old" {
  provider = null.far
}

resource "null_resource" "gone" {
  triggers = { base = null_resource.base.id }
}

resource "null_resource" "none" {
  count = 0
}

locals {
  base = null_resource.base.id
}

module "unit" {
  source = "./unit"
  parent = null_resource.hidden[0].id
}

output "unit" {
  value = module.unit.id
}
