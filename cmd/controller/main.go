package main

import (
	"os"

	"github.com/tailmoor/tailmoor/controller/command"
)

// version is set by the linker.
var version = "dev"

func main() {
	os.Exit(command.Controller(version))
}
