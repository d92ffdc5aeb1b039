// Command demo is `make demo`. Its work is in controller/test/demo, where the plan can be imported.
package main

import (
	"os"

	"github.com/tailmoor/tailmoor/controller/test/demo"
)

func main() { os.Exit(demo.Main(os.Args[1:])) }
