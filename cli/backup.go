package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"headway/store"
)

// dataDirFlag adds --data-dir. Its default is empty for a user with no home directory.
func dataDirFlag(flags *pflag.FlagSet, dir *string) {
	standard := ""
	if base := os.Getenv("XDG_DATA_HOME"); base != "" {
		standard = filepath.Join(base, "headway")
	} else if home, err := os.UserHomeDir(); err == nil {
		standard = filepath.Join(home, ".local", "share", "headway")
	}
	flags.StringVar(dir, "data-dir", standard, "directory of the history and the caches")
}

// dataCommand makes a command that works on the data directory and one file.
func dataCommand(use, short, example string, run func(cmd *cobra.Command, dir, file string) error) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: use, Short: short, Example: example, Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flagsFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			if dir == "" {
				return errors.New("--data-dir is needed")
			}
			return run(cmd, dir, args[0])
		},
	}
	dataDirFlag(cmd.Flags(), &dir)
	return cmd
}

func backupCommand() *cobra.Command {
	return dataCommand("backup FILE", "Copy the history and the audit trail to a new file, or with - to standard output, while Headway runs",
		"  kubectl -n argocd exec headway-0 -- headway backup - > headway.db",
		func(cmd *cobra.Command, dir, file string) error {
			write := func(w io.Writer) error { return store.Backup(cmd.Context(), dir, w) }
			if file == "-" {
				if asTerminal(cmd.OutOrStdout()) != nil {
					return errors.New("the backup is binary: send it to a file, and leave -t out of kubectl exec")
				}
				return write(cmd.OutOrStdout())
			}
			if _, err := os.Lstat(file); err == nil {
				return fmt.Errorf("%s exists: name a new file", file)
			}
			return replaceFile(file, write)
		})
}

func restoreCommand() *cobra.Command {
	return dataCommand("restore FILE", "Make a backup, from a file or with - from standard input, the history from the next start on",
		"  kubectl -n argocd exec -i headway-0 -- headway restore - < headway.db",
		func(cmd *cobra.Command, dir, file string) error {
			backup, err := openInput(cmd, file)
			if err != nil {
				return err
			}
			defer backup.Close()
			if err := store.Restore(cmd.Context(), dir, backup); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The backup is sound. Restart Headway to use it; the present history is then kept beside it in", dir)
			return nil
		})
}

// openInput opens a file, or standard input for "-".
func openInput(cmd *cobra.Command, file string) (io.ReadCloser, error) {
	if file == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(file)
}
