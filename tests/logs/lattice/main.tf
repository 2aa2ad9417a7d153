# Shapes that reference lines alone get wrong: nested for_each modules, depends_on between modules,
# a module that only passes values through, and a module whose inputs and outputs are independent.

variable "zones" {
  default = ["north", "south east"]
}

resource "terraform_data" "seed" {
  input = "seed"
}

resource "terraform_data" "quota" {
  input = 2
}

resource "terraform_data" "layout" {
  input = var.zones
}

locals {
  zones = { for zone in var.zones : zone => terraform_data.layout.id }
}

module "relay" {
  source = "./relay"
  first  = terraform_data.seed.output
  second = terraform_data.quota.output
}

module "cell" {
  source   = "./cell"
  for_each = local.zones
  name     = "${each.key}-${module.relay.first}"
}

module "spare" {
  source     = "./cell"
  name       = "spare"
  depends_on = [module.cell]
}

resource "terraform_data" "meter" {
  input = module.relay.second
}

resource "terraform_data" "index" {
  input = [for cell in module.cell : cell.id]
}

resource "terraform_data" "rollout" {
  input = module.spare.id

  lifecycle {
    replace_triggered_by = [terraform_data.meter]

    precondition {
      condition     = terraform_data.index.id != ""
      error_message = "The index comes first."
    }
  }
}

resource "terraform_data" "island" {}
