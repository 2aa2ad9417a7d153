terraform {
  backend "s3" {
    bucket = "states"
    key = "base.tfstate"
    region = "eu-west-1"
    use_path_style = true
  }
}
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "a" {
  vpc_id = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}
resource "aws_sns_topic" "paging" { name = "pager-${terraform.workspace}" }
resource "aws_ecr_repository" "images" { name = "images-${terraform.workspace}" }
output "vpc_id" { value = aws_vpc.main.id }
output "subnet_ids" { value = [aws_subnet.a.id] }
output "topic_arn" { value = aws_sns_topic.paging.arn }
output "repository_url" { value = aws_ecr_repository.images.repository_url }
moved {
  from = aws_sns_topic.alerts
  to = aws_sns_topic.paging
}
