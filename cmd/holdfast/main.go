// Command holdfast runs the sentinel, prober, weeder, gateway and recommender, and has the
// operator's commands.
package main

import (
	"os"

	"github.com/holdfast-k8s/holdfast/internal/cli"
)

func main() { os.Exit(cli.Main()) }
