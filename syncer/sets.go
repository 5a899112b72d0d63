package syncer

import (
	"context"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/model"
)

// ApplicationSets reads, saves and deletes sets, and confirms their mass deletions.
type ApplicationSets struct {
	sets *applicationset.Controller
}

// Sets returns the present state of every set, ordered by ID.
func (s *ApplicationSets) Sets() []*model.Set {
	var snapshots []*model.Set
	for _, set := range s.sets.All() {
		snapshots = append(snapshots, set.Snapshot())
	}
	return snapshots
}

// Set returns the present state of one set.
func (s *ApplicationSets) Set(id string) (*model.Set, bool) {
	set, ok := s.sets.Find(id)
	if !ok {
		return nil, false
	}
	return set.Snapshot(), true
}

// RefreshSet makes a set's generators ask their sources again. It does not wait for them.
func (s *ApplicationSets) RefreshSet(_ context.Context, id string) error {
	set, err := s.sets.Get(id)
	if err == nil {
		set.Refresh()
	}
	return err
}

// ConfirmSetDeletion releases the mass deletion with this code. It fails with model.Conflict if other apps are held by now.
func (s *ApplicationSets) ConfirmSetDeletion(ctx context.Context, id, code, actor string) error {
	set, err := s.sets.Get(id)
	if err != nil {
		return err
	}
	return coded(set.ConfirmDeletion(ctx, code, actor))
}

// GenerateApps returns the apps that a set would make. It saves nothing.
func (s *ApplicationSets) GenerateApps(ctx context.Context, set *api.ApplicationSet) ([]*api.Application, error) {
	apps, err := s.sets.Generate(ctx, set)
	return apps, coded(err)
}

// SaveSet creates a set, or lets change edit the one of that name. It returns the set, and whether it is new.
func (s *ApplicationSets) SaveSet(ctx context.Context, set *api.ApplicationSet, change func(*api.ApplicationSet) error) (saved *api.ApplicationSet, created bool, err error) {
	saved, created, err = s.sets.Save(ctx, set, change)
	return saved, created, coded(err)
}

// DeleteSet begins the deletion of a set. Its apps go with it, as its policy says.
func (s *ApplicationSets) DeleteSet(ctx context.Context, id string) error {
	set, err := s.sets.Get(id)
	if err != nil {
		return err
	}
	return coded(set.Delete(ctx))
}
