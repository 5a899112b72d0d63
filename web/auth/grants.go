package auth

import (
	"slices"
	"strings"
)

func (p *policy) local(account string) grant {
	if account == adminName {
		return p.grant(account, roleAdmin)
	}
	return p.grant(account)
}

func (p *policy) external(user string, groups []string) (grants []grant) {
	for i, subject := range slices.Concat([]string{user}, groups) {
		isRole := strings.HasPrefix(subject, "role:") || strings.HasPrefix(subject, projectPrefix)
		if !isRole && (i == 0 || len(p.roles[subject]) > 0) {
			grants = append(grants, p.grant(subject))
		}
	}
	return grants
}

// PolicyLine is one that applies to a user. Subject is the user, group or role that it is written for.
type PolicyLine struct {
	Subject, Resource, Action, Object string
	Deny                              bool
}

// Permissions returns the lines for a local account, or for a user of the OIDC provider who is in these groups.
// With no name they are the caller's own. Those of others need the permission to see that account, and of groups all accounts.
func (id *Identity) Permissions(name string, groups []string) (lines []PolicyLine, err error) {
	grants, policy := id.grants, id.settings.policy
	switch {
	case name == "" && len(groups) == 0:
	case len(groups) > 0 && !id.Can(GetAccount, "*"), !id.Can(GetAccount, name) && name != id.account:
		return nil, Lacks(GetAccount)
	case id.settings.accounts[name] != nil && len(groups) == 0:
		grants = []grant{policy.local(name), policy.grant(policy.defaultRole)}
	default:
		grants = append(policy.external(name, groups), policy.grant(policy.defaultRole))
	}
	for _, l := range slices.Concat(grants...) {
		shown := PolicyLine{Subject: l.fields[0], Resource: "*", Action: "*", Object: "*", Deny: l.deny}
		if len(l.fields) == 5 { // Any other denies everything.
			shown.Resource, shown.Action, shown.Object = l.fields[1], l.fields[2], l.fields[3]
		}
		if !slices.Contains(lines, shown) {
			lines = append(lines, shown)
		}
	}
	return lines, nil
}
