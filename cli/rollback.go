package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/argo"
	"headway/web/rpc"
)

func rollbackCommand(c *client) *cobra.Command {
	var body argo.RollbackRequest
	f := &follower{client: c}
	cmd := oneApp(c, "rollback APP [ID]", "Go back to an entry of the history, by default the one before the present", func(cmd *cobra.Command, name appName) error {
		ctx, cancel := f.context()
		defer cancel()
		entry, err := rollbackTarget(ctx, c, name, cmd.Flags().Args()[1:])
		if err != nil {
			return err
		}
		body.ID = new(rpc.Integer(entry))
		id, err := c.begin(ctx, name.request(http.MethodPost, "/rollback", nil, body))
		if err != nil {
			return err
		}
		return f.each([]appName{name}, func(appName) error {
			_, err := f.awaitOperation(ctx, name, id)
			return err
		})
	})
	cmd.Args = arguments(1, 2)
	f.addFlags(cmd)
	cmd.Flags().BoolVar(&body.Prune, "prune", false, "delete objects that the old revision does not have")
	return cmd
}

func rollbackTarget(ctx context.Context, c *client, name appName, args []string) (int64, error) {
	if len(args) > 0 {
		id, err := strconv.ParseInt(args[0], 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%q is not the ID of an entry of headway app history %s", args[0], name)
		}
		return id, nil
	}
	app, err := c.app(ctx, name)
	if err != nil {
		return 0, err
	}
	failed, err := lastSyncFailed(ctx, c, name, app)
	if err != nil {
		return 0, err
	}
	// A sync that failed has no entry, so after one the newest entry is what came before.
	history, back := app.Status.History, 2
	if failed {
		back = 1
	}
	if len(history) < back {
		return 0, errors.New("the app has no earlier successful sync to go back to")
	}
	return history[len(history)-back].ID, nil
}

// lastSyncFailed looks past dry runs, which deploy nothing.
func lastSyncFailed(ctx context.Context, c *client, name appName, app *api.Application) (bool, error) {
	failed := func(phase api.OperationPhase) bool { return phase == api.Failed || phase == api.Error }
	state := app.Status.OperationState
	if state == nil || state.Operation.Sync == nil {
		return false, nil
	}
	if !state.Operation.Sync.DryRun {
		return failed(state.Phase), nil
	}
	ops, err := c.operations(ctx, name)
	at := slices.IndexFunc(ops, func(op *model.Operation) bool { return !op.DryRun && !op.Kind.Deletes() })
	return at >= 0 && failed(ops[at].Phase), err
}
