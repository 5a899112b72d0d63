package syncer

import (
	"context"
	"slices"

	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/notify"
	"headway/syncer/model"
)

// Notifications are what is sent to people and to git hosts.
type Notifications struct {
	notifier *notify.Notifier
	others   func() []*exchange.Status
}

// NotificationStatus returns the services, and what does not work.
func (s *Notifications) NotificationStatus() model.Notifications {
	status := s.notifier.Status()
	for _, other := range s.others() {
		for _, problem := range other.Notifications.Problems {
			if !slices.Contains(status.Problems, problem) {
				status.Problems = append(status.Problems, problem)
			}
		}
		for _, theirs := range other.Notifications.Services {
			if at := slices.IndexFunc(status.Services, func(own model.NotificationService) bool { return own.Name == theirs.Name }); at >= 0 {
				own := &status.Services[at]
				if own.Waiting += theirs.Waiting; own.Error == "" && (theirs.Error != "" || theirs.LastSuccess.After(own.LastSuccess)) {
					own.Contact = theirs.Contact
				}
			}
		}
	}
	return status
}

// SendTest sends a message through a service, and returns once that has answered. recipient may be empty.
func (s *Notifications) SendTest(ctx context.Context, service, recipient string) error {
	return s.notifier.SendTest(ctx, service, recipient)
}

// PullRequestChanged has a plan reported on a pull request of the repository at one of urls, if its Secret asks for that. It does not wait for the plan.
func (s *Notifications) PullRequestChanged(ctx context.Context, urls []string, number int64) error {
	return s.notifier.PullRequest(ctx, urls, number)
}
