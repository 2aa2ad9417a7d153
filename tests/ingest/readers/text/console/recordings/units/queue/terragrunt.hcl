dependencies {
  paths = ["../network"]
}
