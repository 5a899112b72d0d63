package notify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/notify/githost"
	"headway/syncer/internal/notify/outbox"
	"headway/syncer/internal/source"
	"headway/syncer/model"
	"headway/syncer/plantext"
)

// mostPulls is how many of one repository may wait for their plan. Anyone can send a webhook that has no secret.
const mostPulls = 100

// repository finds the settings of one again. Its URL has no password.
type repository struct {
	URL     string `json:"url"`
	Project string `json:"project,omitempty"`
}

// reportedTo returns false for a repository whose Secret does not ask for plans and statuses.
func reportedTo(s *settings.Snapshot, address, project string) (repository, bool) {
	config := s.Repository(address, project).PullRequests
	if parsed, err := url.Parse(address); err == nil && strings.HasPrefix(parsed.Scheme, "http") {
		parsed.User, parsed.RawQuery = nil, ""
		address = parsed.String()
	}
	return repository{address, config.Project}, config.Host != ""
}

// pullRequest is one whose plan is to be reported. All else about it is asked of its host.
type pullRequest struct {
	Repository repository `json:"repository"`
	Number     int64      `json:"number"`
	At         time.Time  `json:"at"`
}

// syncStatus is the result of a sync, for the commit that was synced.
type syncStatus struct {
	Repository repository     `json:"repository"`
	Commit     string         `json:"commit"`
	App        string         `json:"app"`
	Status     githost.Status `json:"status"`
}

// PullRequest has the plan of a pull request reported, if the Secret of the repository at one of urls asks for that.
func (n *Notifier) PullRequest(ctx context.Context, urls []string, number int64) error {
	s, box := n.currentSetup(), n.outbox.Load()
	if !s.hosts || box == nil {
		return nil
	}
	var failures []error
	for _, repo := range n.reportedAmong(s.snapshot, urls) {
		header := outbox.Header{
			Lane: "Pull requests of " + api.Redact(repo.URL), Chain: fmt.Sprint(repo.Project, number), At: time.Now(), About: fmt.Sprint("pull request ", number),
		}
		inLane, inChain := box.Waiting(header.Lane, header.Chain)
		if inChain > 0 {
			box.Hurry(header.Lane, header.Chain)
			continue
		}
		if inLane >= mostPulls {
			return model.Errorf(model.Conflict, "too many pull requests wait for their plan")
		}
		m, err := outbox.NewMessage(operation.NewID(), header, &letter{Pull: &pullRequest{repo, number, header.At}})
		// A standby can plan too, but cannot save.
		if err == nil && n.config.shard("") == nil {
			err = box.Save(ctx, m)
		}
		if failures = append(failures, err); err == nil {
			box.Release(m)
		}
	}
	return errors.Join(failures...)
}

// reportedAmong goes by the URLs that Secrets and apps have, and never by one from a webhook. It gives one for each project's Secret.
func (n *Notifier) reportedAmong(s *settings.Snapshot, urls []string) []repository {
	used := map[repository]bool{}
	for _, repo := range s.Repositories {
		used[repository{repo.URL, repo.Project}] = true
	}
	for _, app := range n.config.Apps() {
		for _, src := range app.Object.Spec.AllSources() {
			used[repository{src.RepoURL, app.Object.Spec.ProjectName()}] = true
		}
	}
	byProject := map[string]repository{}
	for candidate := range used {
		if !slices.ContainsFunc(urls, func(address string) bool { return source.SameRepository(address, candidate.URL) }) {
			continue
		}
		if repo, ok := reportedTo(s, candidate.URL, candidate.Project); ok && (byProject[repo.Project].URL == "" || repo.URL < byProject[repo.Project].URL) {
			byProject[repo.Project] = repo
		}
	}
	return slices.Collect(maps.Values(byProject))
}

// withHost does nothing for a repository whose Secret no longer asks for it.
func (c *courier) withHost(ctx context.Context, s *setup, repo repository, use func(host *githost.Client, name string) error) error {
	config := s.snapshot.Repository(repo.URL, repo.Project)
	if config.PullRequests.Host == "" {
		return nil
	}
	host, err := githost.Open(ctx, c.config.Sources, s.snapshot, config)
	if err != nil {
		return err
	}
	defer host.Close()
	return use(host, model.JoinNonEmpty("/", config.PullRequests.Name, config.PullRequests.Project))
}

func (c *courier) reportPlan(ctx context.Context, s *setup, asked *pullRequest) error {
	return c.withHost(ctx, s, asked.Repository, func(host *githost.Client, name string) error {
		pull, err := host.Pull(ctx, asked.Number)
		if model.CodeOf(err) == model.NotFound {
			return host.Check(ctx) // A token that may not see the repository gets the same answer.
		}
		if err != nil || !pull.Open {
			return err
		}
		req := model.PlanRequest{Repository: asked.Repository.URL, Revision: pull.Head, Base: pull.Base, Public: true, Untrusted: pull.Fork, Project: asked.Repository.Project}
		link := s.link(c.config, "/plan?"+url.Values{"repo": {api.Redact(req.Repository)}, "revision": {req.Revision}, "base": {req.Base}}.Encode())
		status := githost.Status{State: githost.Pending, Context: name + "/plan", Description: "Planning.", URL: link}
		// A host keeps only so many statuses of one commit, so the later tries set one each.
		if time.Since(asked.At) < time.Minute {
			if err := host.SetStatus(ctx, pull.Head, status); err != nil {
				return fmt.Errorf("set the commit status: %w", err)
			}
		}

		plan, planErr := c.config.Plan(ctx, req)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if planErr != nil {
			// The error may name what the readers of the pull request may not see.
			why := "The plan could not be made. Headway tries again, and its System page says why."
			if time.Since(asked.At) > planPatience(planErr) {
				c.config.Log.Warn("a pull request could not be planned", "repository", req.Repository, "number", asked.Number, "error", planErr)
				why, planErr = "The plan could not be made. Open it in Headway to see why, and push to try again.", nil
			}
			plan = &model.Plan{Verdict: model.PlanUnknown, Head: model.Revision{ID: pull.Head}, Branch: pull.Base, Unknowns: []string{why}}
		}
		plan.Hidden = 0
		marker := "<!-- plan by " + url.PathEscape(name) + " -->\n"
		text := marker + plantext.Markdown(plan, link, host.LongestComment()-len(marker))
		commentErr := host.Comment(ctx, asked.Number, marker, text, plan.Verdict == model.PlanSyncs && len(plan.Apps) == 0)

		status.Description = plantext.Headline(plan)
		status.State = map[model.PlanVerdict]githost.State{model.PlanSyncs: githost.Success, model.PlanRejected: githost.Failure, model.PlanUnknown: githost.Error}[plan.Verdict]
		return errors.Join(planErr, commentErr, host.SetStatus(ctx, pull.Head, status))
	})
}

// planPatience is for how long a plan that fails is tried again. A host may tell of a commit just before it serves it.
func planPatience(err error) time.Duration {
	switch model.CodeOf(err) {
	case model.Invalid:
		return 0
	case model.NotFound:
		return time.Minute
	default:
		return time.Hour
	}
}

func (c *courier) setStatus(ctx context.Context, s *setup, result *syncStatus) error {
	return c.withHost(ctx, s, result.Repository, func(host *githost.Client, name string) error {
		status := result.Status
		status.Context = name + "/sync/" + result.App
		return host.SetStatus(ctx, result.Commit, status)
	})
}

// commitStatus adds the result of the app's last sync to the draft, once, for each commit that it deployed.
func (e *evaluation) commitStatus(d *draft, old bool) error {
	last := e.job.Stored.Status.OperationState
	if !e.setup.hosts || last == nil || !last.Phase.Ended() || last.SyncResult == nil {
		return nil
	}
	id, sync := operation.ID(e.job.Stored, last), last.Operation.Sync
	whole := sync != nil && !sync.DryRun && len(sync.Resources)+len(sync.Manifests) == 0 && !operation.IsRollback(&last.Operation)
	if !whole || d.Status == id {
		return nil
	}
	// Turning statuses on is no reason to write on old commits.
	if old || (d.Status == "" && last.FinishedAt != nil && e.now.Sub(last.FinishedAt.Time) > time.Hour) {
		d.Status = id
		return nil
	}
	// The message may quote the cluster, so it stays behind the link.
	status := githost.Status{State: githost.Success, Description: "Synced.", URL: e.setup.link(e.config, "/history/"+id)}
	switch outcome := operation.OutcomeOf(last); {
	case last.Phase == api.Succeeded:
	case outcome == operation.OutcomeSuperseded || outcome == operation.OutcomeTerminated:
		status.State, status.Description = githost.Error, "The sync was stopped before it ended."
	case outcome == operation.OutcomeRejected:
		status.State, status.Description = githost.Failure, "The sync was rejected, and changed nothing."
	default:
		status.State, status.Description = githost.Failure, "The sync failed."
	}
	sources, posted := last.SyncResult.AllSources(), map[string]bool{}
	for i, commit := range last.SyncResult.AllRevisions() {
		if i >= len(sources) || source.SpecOf(sources[i]).Protocol != source.Git || !source.IsCommit(commit) || posted[commit] {
			continue
		}
		repo, ok := reportedTo(e.setup.snapshot, sources[i].RepoURL, e.job.Stored.Spec.ProjectName())
		if posted[commit] = ok; !ok {
			continue
		}
		header := outbox.Header{Lane: "Commit statuses of " + api.Redact(repo.URL), Chain: e.job.ID + " " + commit, About: "the sync of " + e.job.ID}
		if err := e.post(d, header, &letter{Status: &syncStatus{repo, commit, e.job.ID, status}}, receipt{Status: id}); err != nil {
			return err
		}
	}
	return nil
}
