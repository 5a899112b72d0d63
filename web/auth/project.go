package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// IssueRoleToken gives a project's role a token that lasts for span, or until it is revoked if that is 0. tokenID may be empty.
func (id *Identity) IssueRoleToken(ctx context.Context, project, role, tokenID string, span time.Duration) (token string, err error) {
	tokenID = cmp.Or(tokenID, rand.Text())
	subject := projectPrefix + project + ":" + role
	defer func() { id.Audit(ctx, "create-token", "", "token "+tokenID+" of "+subject, err) }()
	token, record, err := id.settings.mint(subject, tokenID, span)
	if err != nil {
		return "", err
	}
	if err := id.editRoleTokens(ctx, project, role, func(tokens []api.RoleToken) ([]api.RoleToken, error) { return addToken(tokens, record) }); err != nil {
		return "", err
	}
	return token, nil
}

// RevokeRoleToken ends the token of a project's role that has this ID, or with none those issued at this time.
func (id *Identity) RevokeRoleToken(ctx context.Context, project, role, tokenID string, issuedAt int64) (err error) {
	defer func() {
		id.Audit(ctx, "revoke-token", "", "token "+cmp.Or(tokenID, "issued at "+time.Unix(issuedAt, 0).UTC().Format(time.RFC3339))+" of "+projectPrefix+project+":"+role, err)
	}()
	return id.editRoleTokens(ctx, project, role, func(tokens []api.RoleToken) ([]api.RoleToken, error) {
		named := func(t api.RoleToken) bool {
			return tokenID != "" && t.ID == tokenID || tokenID == "" && t.IssuedAt == issuedAt
		}
		if !slices.ContainsFunc(tokens, named) {
			return nil, model.Errorf(model.NotFound, "role %s of project %s has no such token", role, project)
		}
		return slices.DeleteFunc(tokens, named), nil
	})
}

// editRoleTokens keeps the list in both the spec and the status, as Argo CD
// does: a project that is synced from git loses the first, and keeps the second.
func (id *Identity) editRoleTokens(ctx context.Context, name, roleName string, edit func([]api.RoleToken) ([]api.RoleToken, error)) error {
	if !id.Can(UpdateProject, name) {
		return ErrDenied
	}
	return id.authority.engine.UpdateProject(ctx, name, func(project *api.AppProject) error {
		role := findRole(project, roleName)
		if role == nil {
			return model.Errorf(model.NotFound, "project %s has no role %q", name, roleName)
		}
		tokens, err := edit(tokensOf(project, role))
		if err != nil {
			return err
		}
		if project.Status.JWTTokensByRole == nil {
			project.Status.JWTTokensByRole = map[string]api.RoleTokens{}
		}
		role.JWTTokens, project.Status.JWTTokensByRole[roleName] = tokens, api.RoleTokens{Items: tokens}
		return nil
	})
}

func tokensOf(project *api.AppProject, role *api.ProjectRole) []api.RoleToken {
	tokens := slices.Clone(role.JWTTokens)
	for _, token := range project.Status.JWTTokensByRole[role.Name].Items {
		if !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// JoinTokens lists each role's tokens in both the spec and the status. It drops those of roles that are gone,
// which would otherwise work again for a new role of the same name.
func JoinTokens(project *api.AppProject) {
	joined := map[string]api.RoleTokens{}
	for i := range project.Spec.Roles {
		role := &project.Spec.Roles[i]
		role.JWTTokens = tokensOf(project, role)
		joined[role.Name] = api.RoleTokens{Items: role.JWTTokens}
	}
	project.Status.JWTTokensByRole = joined
}
