package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"headway/syncer/model"
)

func adoptCommand(c *client) *cobra.Command {
	var dryRun, yes bool
	cmd := oneApp(c, "adopt APP", "Take one app over from a running Argo CD, after a preview", func(cmd *cobra.Command, name appName) error {
		out := cmd.OutOrStdout()
		preview, err := call[*model.Preview](cmd.Context(), c, name.get("/preview/adopt", nil))
		if err != nil {
			return err
		}
		printDiffs(out, preview.Diffs)
		if err := printPreview(out, preview); err != nil || dryRun {
			return err
		}
		if person := newPrompt(cmd); !yes && person.terminal != nil {
			if err := person.confirm(name.name); err != nil {
				return err
			}
		}
		if err := c.do(cmd.Context(), name.request(http.MethodPost, "/adopt", nil, nil)); err != nil {
			return err
		}
		fmt.Fprintf(out, "Headway now runs %s. To hand it back: headway release %[1]s\n", name)
		return nil
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the preview, and change nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func releaseCommand(c *client) *cobra.Command {
	return plainCommand(c, "release", "Hand an adopted app back to Argo CD", http.MethodPost, "/release", "%s is handed back to Argo CD.")
}
