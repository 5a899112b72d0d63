// Command playground runs an empty cluster and a git repository for the tutorial, until it is interrupted.
package main

import (
	"fmt"
	"strings"

	"headway/test/sandbox/playground"
	"headway/test/sandbox/scope"
)

func main() {
	scope.Main("playground", func(t scope.T) {
		t.Logf("Starting Kubernetes and a git host.")
		fmt.Printf("\nPaste this into each terminal that you use for the tutorial:\n\n    export %s\n\nCtrl-C stops both, and removes them.\n", strings.Join(playground.Start(t), " "))
		<-t.Context().Done()
	})
}
