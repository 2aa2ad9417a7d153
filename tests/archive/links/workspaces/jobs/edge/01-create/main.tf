data "terraform_remote_state" "base" {
  backend = "s3"
  workspace = terraform.workspace == "default" ? "blue" : "green"
  config = { bucket = "states", key = "base.tfstate", region = "eu-west-1", use_path_style = true }
}
locals { base = data.terraform_remote_state.base.outputs }
resource "aws_security_group" "edge" {
  name = "edge-${terraform.workspace}"
  vpc_id = local.base.vpc_id
}
resource "aws_ssm_parameter" "topic" {
  name = "/${terraform.workspace}/topic"
  type = "String"
  value = local.base.topic_arn
}
output "vpc_id" { value = local.base.vpc_id }
output "group_id" { value = aws_security_group.edge.id }
output "topic_arn" { value = data.terraform_remote_state.base.outputs.topic_arn }
