variable "parent" {}

resource "null_resource" "each" {
  for_each = toset(["a.b", "c"])
  triggers = { parent = var.parent }
}

output "id" {
  value = null_resource.each["c"].id
}
