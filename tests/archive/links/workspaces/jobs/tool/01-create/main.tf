data "terraform_remote_state" "edge" {
  backend = "local"
  workspace = "decoy"
  config = { workspace_dir = "../edge/terraform.tfstate.d" }
}
data "terraform_remote_state" "base" {
  backend = "s3"
  config = { bucket = "states", key = "base.tfstate", region = "eu-west-1", use_path_style = true }
}
locals {
  all = { edge = data.terraform_remote_state.edge.outputs, base = data.terraform_remote_state.base.outputs }
  vpc = local.all.base.vpc_id
}
resource "aws_ssm_parameter" "watched" {
  name = "/${terraform.workspace}/watched"
  type = "String"
  value = local.all.edge.group_id
}
resource "aws_security_group" "tool" {
  name = "tool-${terraform.workspace}"
  vpc_id = local.vpc
}
data "aws_subnet" "found" { id = local.all.base.subnet_ids[0] }
resource "aws_ssm_parameter" "zone" {
  name = "/${terraform.workspace}/zone"
  type = "String"
  value = data.aws_subnet.found.availability_zone
}
