package generators

import (
	"cmp"
	"context"
	"strings"
)

type bitbucketAccess struct {
	hostSpec
	BearerToken *struct {
		TokenRef *secretRef `json:"tokenRef"`
	} `json:"bearerToken"`
	BasicAuth *struct {
		Username    string     `json:"username"`
		PasswordRef *secretRef `json:"passwordRef"`
	} `json:"basicAuth"`
}

func (b bitbucketAccess) open(ctx context.Context, r *run, pages paging) (server, error) {
	if b.BearerToken != nil {
		b.TokenRef = b.BearerToken.TokenRef
	}
	s, err := r.connect(ctx, "Bitbucket", b.hostSpec, pages)
	if err == nil && b.BasicAuth != nil {
		s.token.Username = b.BasicAuth.Username
		s.token.Password, err = r.token(ctx, b.BasicAuth.PasswordRef)
	}
	return s, err
}

type bitbucketCloudPulls struct {
	bitbucketAccess
	Owner string `json:"owner"`
	Repo  string `json:"repo"`
}

func (b *bitbucketCloudPulls) String() string { return b.Owner + "/" + b.Repo }

func (b *bitbucketCloudPulls) list(ctx context.Context, r *run) ([]pull, error) {
	path, err := segments("repositories", b.Owner, b.Repo, "pullrequests")
	if err != nil {
		return nil, err
	}
	s, err := b.open(ctx, r, bitbucketCloudPages)
	if err != nil {
		return nil, err
	}
	return listPulls[bitbucketCloudPull](ctx, s, strings.TrimRight(cmp.Or(b.API, "https://api.bitbucket.org/2.0"), "/")+path+"?state=OPEN", nil)
}

type bitbucketCloudPull struct {
	ID                  int
	Title               string
	Author              struct{ Nickname string }
	Source, Destination struct {
		Branch struct{ Name string }
		Commit struct{ Hash string }
	}
}

func (b bitbucketCloudPull) key() string { return numberKey(b.ID) }

func (b bitbucketCloudPull) pull() pull {
	return pull{number: b.ID, title: b.Title, author: b.Author.Nickname, branch: b.Source.Branch.Name, target: b.Destination.Branch.Name, sha: b.Source.Commit.Hash}
}

type bitbucketServerPulls struct {
	bitbucketAccess
	Project string `json:"project"`
	Repo    string `json:"repo"`
}

func (b *bitbucketServerPulls) String() string { return b.Project + "/" + b.Repo }

func (b *bitbucketServerPulls) list(ctx context.Context, r *run) ([]pull, error) {
	path, err := segments("api", "1.0", "projects", b.Project, "repos", b.Repo, "pull-requests")
	if err != nil {
		return nil, err
	}
	s, err := b.open(ctx, r, bitbucketServerPages)
	if err != nil {
		return nil, err
	}
	return listPulls[bitbucketServerPull](ctx, s, apiAt(b.API, "", "/rest")+path+"?state=OPEN", nil)
}

type bitbucketServerPull struct {
	ID             int
	Title          string
	Author         struct{ User struct{ Name string } }
	FromRef, ToRef struct{ DisplayID, LatestCommit string }
}

func (b bitbucketServerPull) key() string { return numberKey(b.ID) }

func (b bitbucketServerPull) pull() pull {
	return pull{number: b.ID, title: b.Title, author: b.Author.User.Name, branch: b.FromRef.DisplayID, target: b.ToRef.DisplayID, sha: b.FromRef.LatestCommit}
}
