// Headway keeps Kubernetes clusters equal to git, and shows the work on a dashboard.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"headway/cli"
	"headway/syncer/offline"
)

func main() {
	// The heap is small and the work is mostly waiting for the API server, so memory is dearer than collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	offline.RenderWorker()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// With the handler gone, a second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, version()))
}

// version is the tag or commit that Go stamped on the build.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
