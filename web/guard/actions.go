package guard

import (
	"context"
	"fmt"

	"headway/syncer/model"
	"headway/web/auth"
)

// Act needs the right to run that action on that kind.
func (e *Engine) Act(ctx context.Context, id string, req model.ActionRequest) error {
	c := change{action: "resource-action", app: id, detail: string(req.Action) + " " + req.Ref.String(), needs: needs(auth.RunAction(req.Ref, req.Action))}
	if req.Action == model.ActionScale {
		c.detail += fmt.Sprintf(" to %d", req.Replicas)
	}
	return c.run(ctx, func(actor string) error {
		req.Actor = actor
		return e.inner.Act(ctx, id, req)
	})
}
