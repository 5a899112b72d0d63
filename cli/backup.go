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

func databaseFlag(flags *pflag.FlagSet, url *string) {
	flags.StringVar(url, "database-url", "", "postgres:// URL of the database that replicas share (default SQLite, in the data directory)")
}

func moveHistoryCommand() *cobra.Command {
	var dir, databaseURL string
	cmd := &cobra.Command{
		Use: "move-history", Short: "Copy the history, the audit trail and the sign-outs of a data directory into PostgreSQL", Args: arguments(0, 0),
		Example: "  kubectl -n argocd exec headway-0 -- headway move-history",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagsFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			if dir == "" || databaseURL == "" {
				return errors.New("--data-dir and --database-url are needed")
			}
			moved, err := store.Move(cmd.Context(), dir, databaseURL)
			if err != nil {
				return fmt.Errorf("%w. The data directory is as it was, and running this again is safe", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "PostgreSQL has all of %s. Operations: %d. Audit entries: %d. Revoked sessions: %d.\n", dir, moved.Operations, moved.AuditEntries, moved.Sessions)
			return nil
		},
	}
	dataDirFlag(cmd.Flags(), &dir)
	databaseFlag(cmd.Flags(), &databaseURL)
	return cmd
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
			if os.Getenv("HEADWAY_DATABASE_URL") != "" {
				return errors.New("HEADWAY_DATABASE_URL is set, so the history is in PostgreSQL and not in the data directory: use pg_dump and pg_restore")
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
