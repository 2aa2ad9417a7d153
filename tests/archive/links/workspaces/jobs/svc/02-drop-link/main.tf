terraform {
  backend "s3" {
    bucket = "states"
    key = "svc.tfstate"
    region = "eu-west-1"
    use_path_style = true
  }
}
module "wiring" { source = "./wiring" }
resource "aws_ssm_parameter" "paging" {
  name = "/${terraform.workspace}/paging"
  type = "String"
  value = module.wiring.topic
}
data "terraform_remote_state" "one" {
  backend = "s3"
  config = { bucket = "states", key = "base.tfstate", region = "eu-west-1", use_path_style = true }
}
locals {
  subnets = data.terraform_remote_state.one.outputs.subnet_ids
}
resource "aws_ssm_parameter" "subnets" {
  name = "/${terraform.workspace}/subnets"
  type = "String"
  value = join(",", local.subnets)
}
resource "aws_ssm_parameter" "plain" {
  name = "/${terraform.workspace}/plain"
  type = "String"
  value = "nothing"
}
output "inner" { value = aws_ssm_parameter.subnets.arn }
data "terraform_remote_state" "two" {
  backend = "s3"
  config = { bucket = "states", key = "base.tfstate", region = "eu-west-1", use_path_style = true }
}
locals { image = "${data.terraform_remote_state.two.outputs.repository_url}:latest" }
resource "aws_ssm_parameter" "image" {
  name = "/${terraform.workspace}/image"
  type = "String"
  value = local.image
}
resource "aws_ssm_parameter" "legacy" {
  name = "/${terraform.workspace}/legacy"
  type = "String"
  value = "none"
}
