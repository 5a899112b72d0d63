package syncer

import (
	"context"

	"headway/syncer/internal/notify"
	"headway/syncer/model"
)

// Notifications are what is sent to people and to git hosts.
type Notifications struct{ notifier *notify.Notifier }

// NotificationStatus returns the services, and what does not work.
func (s *Notifications) NotificationStatus() model.Notifications { return s.notifier.Status() }

// SendTest sends a message through a service, and returns once that has answered. recipient may be empty.
func (s *Notifications) SendTest(ctx context.Context, service, recipient string) error {
	return s.notifier.SendTest(ctx, service, recipient)
}

// PullRequestChanged has a plan reported on a pull request of the repository at one of urls, if its Secret asks for that. It does not wait for the plan.
func (s *Notifications) PullRequestChanged(ctx context.Context, urls []string, number int64) error {
	return s.notifier.PullRequest(ctx, urls, number)
}
