data "terraform_remote_state" "this" {
  backend = "local"
  config  = { path = "../platform/terraform.tfstate" }
}

output "group" {
  value = data.terraform_remote_state.this.outputs.api_group
}

output "registry" {
  value = data.terraform_remote_state.this.outputs.registry
}
