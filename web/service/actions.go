package service

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/model"
	"headway/web/auth"
)

// Act needs the permission to run that action on that kind.
func (s *Resources) Act(ctx context.Context, id string, req model.ActionRequest) error {
	detail := string(req.Action) + " " + req.Ref.String() + describeParams(req.Params)
	c := change{action: "resource-action", app: id, detail: detail, needs: []auth.Permission{auth.RunAction(req.Ref, req.Action)}}
	return s.apps.run(ctx, c, func(actor string) error {
		req.Actor = actor
		return s.apps.announcing(ctx, id, model.ReasonActionRan, "ran action "+detail, func() error { return s.engine.Act(ctx, id, req) })
	})
}

// Patch needs the permission to update that object. It returns the object as it is afterwards.
func (s *Resources) Patch(ctx context.Context, id string, req model.PatchRequest) (object json.RawMessage, err error) {
	c := change{action: "patch-resource", app: id, detail: req.Ref.String(), needs: []auth.Permission{auth.UpdateResource(req.Ref)}}
	err = s.apps.run(ctx, c, func(string) error {
		return s.apps.announcing(ctx, id, model.ReasonUpdated, "patched resource "+req.Ref.String(), func() (err error) {
			object, err = s.engine.Patch(ctx, id, req)
			return err
		})
	})
	return redactedManifest(object), err
}

// describeParams gives no value but a number of replicas, since a custom action may ask for a password.
func describeParams(params map[string]string) string {
	if replicas, err := strconv.Atoi(params["replicas"]); err == nil && len(params) == 1 {
		return " to " + strconv.Itoa(replicas)
	}
	if len(params) == 0 {
		return ""
	}
	return " with " + strings.Join(slices.Sorted(maps.Keys(params)), ", ")
}
