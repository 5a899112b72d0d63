package service

import (
	"context"

	"headway/syncer/model"
	"headway/web/auth"
)

// PlanEngine says what merging a branch would do.
type PlanEngine interface {
	Plan(ctx context.Context, req model.PlanRequest) (*model.Plan, error)
}

// Plans are those of branches.
type Plans struct{ engine PlanEngine }

// PlanQuery is what a caller may choose of a model.PlanRequest.
type PlanQuery struct {
	Repo     string `json:"repo"`
	Revision string `json:"revision"`
	Base     string `json:"base,omitempty"`
	Public   bool   `json:"public,omitempty"`
}

// Make shows the apps that the caller may see. How many others there are is for those who may see the system.
func (s *Plans) Make(ctx context.Context, q PlanQuery) (*model.Plan, error) {
	caller := auth.From(ctx)
	plan, err := s.engine.Plan(ctx, model.PlanRequest{
		Repository: q.Repo, Revision: q.Revision, Base: q.Base, Public: q.Public,
		Sees: func(app model.AppPlan) bool {
			if app.IsSet {
				return caller.CanIn(auth.GetSet, app.Project, app.Name)
			}
			return caller.Sees(app.Project, app.Name) && (app.FormerProject == "" || caller.Sees(app.FormerProject, app.Name))
		},
	})
	if err == nil && !ReadMetrics.Allowed(ctx) {
		plan.Hidden = 0
	}
	return plan, err
}
