package syncer

import (
	"context"

	"headway/syncer/internal/controller/branchplan"
	"headway/syncer/model"
)

// Plans say what merging a branch would do.
type Plans struct {
	planner            *branchplan.Planner
	untouchedElsewhere func(context.Context, branchplan.Branch) []string
}

// Plan writes nothing to any cluster, and changes nothing that the engine remembers.
func (s *Plans) Plan(ctx context.Context, req model.PlanRequest) (*model.Plan, error) {
	plan, err := s.planner.Plan(ctx, req)
	return plan, coded(err)
}
