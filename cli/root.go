// Package cli is every command, with the wiring of serve. Those that talk to a server take the
// common flags, variables and exit codes of the argocd command, so that a
// script can switch by changing one word.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"headway/syncer/api"
)

// The exit codes. Any other error exits with exitFailed.
const (
	exitFailed = 1
	// exitUsage is for a command whose exit code 1 is an answer.
	exitUsage = 2
	// exitServer is a refused request, a server that cannot be reached, or a wait that ran out.
	exitServer = 20
)

// exitError gives an error its exit code. With no error, the command has already said all there is to say.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

func rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "headway",
		Short:         "Headway keeps Kubernetes clusters equal to git, and says why when it cannot",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// The flag may be right for the command that was meant.
		if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
			return noSuchCommand(cmd, words)
		}
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	c := &client{}
	for _, cmd := range []*cobra.Command{
		loginCommand(c), logoutCommand(c), accountCommand(c), projectCommand(c),
		appCommand(c), planCommand(c), withAppNamespace(adoptCommand(c)), withAppNamespace(releaseCommand(c)),
	} {
		c.options.addFlags(cmd.PersistentFlags())
		root.AddCommand(cmd)
	}
	// The flags may come before the command, as in "headway --grpc-web app list". Unless the root
	// knows that one takes no value, it takes the command for that.
	new(options).addFlags(root.Flags())
	root.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	root.AddCommand(serveCommand(version), versionCommand(version), renderCommand(), checkCommand(), backupCommand(), restoreCommand(), moveHistoryCommand())
	root.AddCommand(adminCommand(), pluginServerCommand(), dexCommand(), copyCommand())
	return root
}

// Main runs the command line, and returns the exit code.
func Main(ctx context.Context, version string) int {
	root := rootCommand(version)
	root.SetArgs(argumentsOf(os.Args))
	return execute(ctx, root)
}

func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if text := strings.TrimSpace(err.Error()); text != "" {
		fmt.Fprintln(root.ErrOrStderr(), "headway:", inert(api.RedactText(text)))
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if cmd.Name() == "diff" || cmd.Name() == "check" || cmd.Name() == "plan" {
		return exitUsage
	}
	return exitFailed
}

// arguments takes from least to most arguments. Cobra's own checks only count, and do not say what is wanted.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// group makes a command that only holds others. By itself cobra would answer an unknown one with help and success.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: noSuchCommand, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// noSuchCommand refuses the word after a group, which is none of its commands.
func noSuchCommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	advice := "see " + group.CommandPath() + " --help"
	if nearest := group.SuggestionsFor(args[0]); len(nearest) > 0 {
		advice = "did you mean " + strings.Join(nearest, " or ") + "?"
	}
	return fmt.Errorf("unknown command %q for %q; %s", args[0], group.CommandPath(), advice)
}

func versionCommand(version string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "headway %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
	ignoredFlag(cmd.Flags(), "client", "")
	return cmd
}

// flagsFromEnvironment sets each flag that was not given from its variable: --data-dir from HEADWAY_DATA_DIR.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "HEADWAY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(failures...)
}
