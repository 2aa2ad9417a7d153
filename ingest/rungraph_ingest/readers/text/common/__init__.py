"""What the TF_LOG parser and the console parser share."""

# Terragrunt runs Terraform in its own working directory, where a relative path would put the log.
USE_TRACE = "run with TF_LOG=TRACE and an absolute TF_LOG_PATH to record the whole graph"
