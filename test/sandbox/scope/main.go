package scope

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main is the main function of a command that runs until it is interrupted.
func Main(name string, f func(T)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := Run(ctx, name, f)
	interrupted := ctx.Err() != nil
	stop()
	// Ctrl-C reaches the children too, so whatever fails after it is no news.
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
