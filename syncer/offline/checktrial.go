package offline

import (
	"context"

	"golang.org/x/sync/errgroup"

	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

const trialsAtOnce = 8

// Trials tries the apps and sets of a cluster with the controller's own code, and writes nothing.
type Trials interface {
	App(ctx context.Context, namespace, name string) model.Trial
	Set(ctx context.Context, namespace, name string) model.Trial
}

// try leaves out the subjects that Headway would not run from this control namespace.
func (inv *inventory) try(ctx context.Context, trials Trials, snapshot *settings.Snapshot, namespace string) {
	var group errgroup.Group
	group.SetLimit(trialsAtOnce)
	for _, s := range inv.subjects {
		try, others := trials.App, snapshot.Params.AppNamespaces
		if s.set != nil {
			try, others = trials.Set, snapshot.Params.SetNamespaces
		}
		switch {
		case s.app == nil && s.set == nil:
		case s.Namespace != namespace && !project.MatchNamespace(others, s.Namespace):
			s.unknown("it is in another namespace than "+namespace,
				"If it is another Argo CD's, pass that one's --namespace. Otherwise name its namespace in argocd-cmd-params-cm.")
		default:
			group.Go(func() error {
				s.learn(try(ctx, s.Namespace, s.Name))
				return nil
			})
		}
	}
	_ = group.Wait() // None fails.
}

func (s *subject) learn(trial model.Trial) {
	for _, refusal := range trial.Refusals {
		s.add(Finding{Support: feature.Blocks, Where: refusal.Where, Message: refusal.Message})
	}
	if trial.Unknown != "" {
		s.unknown(trial.Unknown, "Run the check where Headway will run, with its permissions and plugins.")
		return
	}
	s.Tried, s.Changes, s.generated = true, trial.Changes, true
	if trial.Settled && len(trial.Changes) > 0 {
		s.add(Finding{Support: feature.Differs, Where: "dry run", Message: "Argo CD shows nothing to do, and Headway would make the changes that are listed."})
	}
}
