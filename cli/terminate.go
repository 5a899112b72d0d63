package cli

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"headway/web/rest"
)

func terminateCommand(c *client) *cobra.Command {
	var operation string
	cmd := oneApp(c, "terminate-op APP", "Terminate the running operation", func(cmd *cobra.Command, name appName) error {
		query := url.Values{}
		if cmd.Flags().Changed("operation") {
			query.Set("operation", operation)
		} else if state, err := call[rest.State](cmd.Context(), c, name.get("/state", nil)); err == nil && state.Operation.Running() {
			// Someone who may sync the app but not see it gets no state, and stops whichever runs.
			query.Set("operation", state.Operation.ID)
		}
		if err := c.do(cmd.Context(), name.request(http.MethodDelete, "/operation", query, nil)); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The operation of %s is being terminated.\n", name)
		return nil
	})
	cmd.Flags().StringVar(&operation, "operation", "", "terminate only the operation with this ID, which app why prints")
	return cmd
}
