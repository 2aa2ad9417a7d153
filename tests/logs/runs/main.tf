variable "n" { default = 2 }
variable "rev" { default = "1" }
resource "terraform_data" "vpc" { input = var.rev }
resource "terraform_data" "subnet" {
  count = var.n
  input = terraform_data.vpc.id
}
resource "terraform_data" "nat" {
  count = 0
  input = terraform_data.vpc.id
}
resource "terraform_data" "db" {
  for_each = toset(["a", "b c"])
  lifecycle { replace_triggered_by = [terraform_data.vpc] }
}
resource "terraform_data" "provider" {}
module "provider" {
  source = "./m"
  count = 2
  n = count.index
}
module "off" {
  source = "./m"
  count = 0
  n = 1
}
module "old" {
  source = "./m"
  n = 1
}
output "id" { value = terraform_data.vpc.id }
