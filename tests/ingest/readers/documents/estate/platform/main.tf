# Reads the network through locals, and passes one of its outputs on.

data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../network/terraform.tfstate" }
}

locals {
  network = data.terraform_remote_state.network.outputs
  tags    = { team = "platform" }
}

module "service" {
  source   = "./service"
  for_each = toset(["api", "web"])
  vpc_id   = local.network.vpc_id
}

resource "terraform_data" "nodes" {
  for_each = { for place, id in local.network.subnet_ids : place => id }
  input    = "subnet ${each.value}"
}

resource "terraform_data" "cache" {
  input = { bucket = local.network.bucket, tags = local.tags }
}

resource "terraform_data" "alarm" {
  input = data.terraform_remote_state.network.outputs.topic_url
}

# It waits on a resource that names one output, and uses another whose value tells nothing.
resource "terraform_data" "quota" {
  input = { alarm = terraform_data.alarm.id, size = local.network.size }
}

resource "terraform_data" "registry" {
  input = local.tags
}

output "api_group" {
  value = module.service["api"].group_id
}

output "registry" {
  value = terraform_data.registry.id
}

output "vpc_id" {
  value = local.network.vpc_id
}
