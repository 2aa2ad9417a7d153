variable "release" { default = 1 }
variable "fail" { default = "" }
variable "size" {
  type    = number
  default = 2
}

resource "terraform_data" "network" {
  input = { name = "main", note = "Error: none\nPlan: 9 to add, 0 to change, 0 to destroy.\n" }
}

resource "terraform_data" "cache" {
  input = var.size
}

resource "terraform_data" "app" {
  for_each         = toset(["blue", "green one"])
  input            = terraform_data.network.id
  triggers_replace = var.release
  provisioner "local-exec" {
    command = var.fail == "app" && each.key == "blue" ? "echo 'a.b: Creating...'; exit 1" : "true"
  }
}

resource "terraform_data" "dns" {
  triggers_replace = terraform_data.app["blue"].id
}

resource "terraform_data" "certificate" {
  triggers_replace = var.release > 2
  lifecycle { create_before_destroy = true }
  provisioner "local-exec" {
    command = var.fail == "old-certificate" ? "exit 1" : "true"
  }
}

resource "terraform_data" "vault" {
  provisioner "local-exec" {
    when    = destroy
    command = "exit 1"
  }
}
