data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../network/terraform.tfstate" }
}

resource "terraform_data" "database" {
  triggers_replace = data.terraform_remote_state.network.outputs.subnet_id
}
