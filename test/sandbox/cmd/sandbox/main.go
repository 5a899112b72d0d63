// Command sandbox runs a cluster for many test runs to share: until it is interrupted, or, when
// given a command, for as long as that command runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
)

func main() {
	dir := flag.String("dir", "", "a new `directory` for the cluster's data (default: a temporary one)")
	flag.Parse()
	if err := run(*dir, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(dir string, command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := sandbox.Start(ctx, sandbox.Options{Dir: dir})
	if err != nil {
		return err
	}
	reuse := sandboxtest.ReuseEnv + "=" + cluster.Dir
	if len(command) == 0 {
		fmt.Printf("export %s\nexport KUBECONFIG=%s\n", reuse, cluster.Kubeconfig)
		<-ctx.Done()
		return cluster.Stop()
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), reuse), os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), cluster.Stop())
}
