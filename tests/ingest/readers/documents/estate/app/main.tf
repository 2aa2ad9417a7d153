# Reads both workspaces of the network, the platform from within a module, and one state only during the apply.

data "terraform_remote_state" "network" {
  for_each  = toset(["default", "green"])
  backend   = "local"
  workspace = each.key
  config    = { path = "../network/terraform.tfstate", workspace_dir = "../network/terraform.tfstate.d" }
}

module "platform" {
  source = "./reader"
}

resource "terraform_data" "preview" {
  input = data.terraform_remote_state.network["green"].outputs.vpc_id
}

resource "terraform_data" "notify" {
  input = data.terraform_remote_state.network["default"].outputs["topic_url"]
}

resource "terraform_data" "rule" {
  input = module.platform.group
}

resource "terraform_data" "image" {
  input = "${module.platform.registry}:stable"
}

resource "terraform_data" "ready" {}

data "terraform_remote_state" "late" {
  backend    = "local"
  config     = { path = "../platform/terraform.tfstate" }
  depends_on = [terraform_data.ready]
}

resource "terraform_data" "peering" {
  input = data.terraform_remote_state.late.outputs.vpc_id
}
