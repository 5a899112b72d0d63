// Command sandbox runs a cluster until it is interrupted, so that many test runs can share it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"headway/sandbox"
	"headway/sandbox/sandboxtest"
)

func main() {
	dir := flag.String("dir", "", "a new `folder` for the cluster's data (default: a temporary one)")
	install := flag.Bool("install", false, "only install the control plane's programs, and print their folder")
	flag.Parse()
	if err := run(*dir, *install); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(dir string, install bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if install {
		bin, err := sandbox.Binaries(ctx, os.Stderr)
		fmt.Println(bin)
		return err
	}
	cluster, err := sandbox.Start(ctx, sandbox.Options{Dir: dir})
	if err != nil {
		return err
	}
	fmt.Printf("export %s=%s\nexport KUBECONFIG=%s\n", sandboxtest.ReuseEnv, cluster.Dir, cluster.Kubeconfig)
	<-ctx.Done()
	return cluster.Stop()
}
