data "terraform_remote_state" "edge" {
  backend = "local"
  config = { path = "../edge/terraform.tfstate" }
}
locals { edge = data.terraform_remote_state.edge.outputs }
resource "aws_security_group" "inner" {
  name = "inner-${terraform.workspace}"
  vpc_id = local.edge.vpc_id
}
resource "aws_ssm_parameter" "group" {
  name = "/${terraform.workspace}/group"
  type = "String"
  value = local.edge.group_id
}
output "topic" { value = local.edge.topic_arn }
