// Command holdfast runs the prober, and checks its config.
package main

import (
	"os"

	"github.com/holdfast-k8s/holdfast/internal/cli"
)

func main() { os.Exit(cli.Main()) }
