package pages

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

func accountsPage(v *visit) (views.Page, error) {
	page := views.Accounts{User: v.field("user"), Groups: v.field("groups")}
	for _, account := range v.who.Accounts() {
		own, holder := account.Name == v.who.OwnAccount(), tokenHolder{name: account.Name}
		denied := unless(own || v.who.Can(auth.UpdateAccount, account.Name), auth.UpdateAccount)
		noTokens := views.When(!slices.Contains(account.Capabilities, "apiKey"), "The account needs apiKey in accounts."+account.Name+" of argocd-cm.")
		shown := views.Account{Name: account.Name, Enabled: account.Enabled, Own: own, Capabilities: account.Capabilities, Actions: []views.Action{
			{Label: "Set the password", Dialog: holder.path("/password"), Denied: denied},
			{Label: "Make a token", Dialog: holder.path("/token"), Denied: cmp.Or(denied, noTokens)},
			{Label: "Permissions", Link: views.With(accountsPath, "user", account.Name)},
		}}
		for _, token := range account.Tokens {
			shown.Tokens = append(shown.Tokens, holder.token(api.RoleToken{ID: token.ID, IssuedAt: token.IssuedAt, ExpiresAt: token.ExpiresAt}, denied))
		}
		page.List = append(page.List, shown)
	}
	var groups []string
	for group := range strings.FieldsFuncSeq(page.Groups, func(r rune) bool { return r == ',' }) {
		groups = append(groups, strings.TrimSpace(group))
	}
	lines, err := v.who.Permissions(page.User, groups)
	if err != nil {
		page.Failure = lacking(auth.GetAccount)
	}
	for _, line := range lines {
		page.Lines = append(page.Lines, views.PolicyLine(line))
	}
	return views.Page{Title: "Accounts", Body: views.AccountsPage(page)}, nil
}

func askPassword(v *visit) (templ.Component, error) {
	holder := holderOf(v)
	fields := []views.Field{
		{Kind: views.Password, Name: "password", Label: "New password", Hint: "At least 8 characters.", Required: true},
		{Kind: views.Password, Name: "again", Label: "The same again", Required: true},
	}
	if own := v.who.OwnAccount(); own != "" {
		fields = slices.Insert(fields, 0, views.Field{Kind: views.Password, Name: "current", Label: "The present password of " + own, Required: true})
	}
	return views.FormDialog(views.Form{
		Dialog: views.Dialog{Title: "Set the password of " + holder.name, Submit: "Set", Post: holder.path("/password")}, Groups: []views.FieldGroup{{Fields: fields}},
		Warnings: gitWarnings(v, model.Setting{Kind: model.SettingAccounts}), Note: "This ends the account's sessions, and revokes its tokens.",
	}), nil
}

func setPassword(v *visit) (outcome, error) {
	name := holderOf(v).name
	if v.form.Get("password") != v.form.Get("again") {
		return outcome{}, model.Errorf(model.Invalid, "the two new passwords differ")
	}
	done := outcome{said: "Set the password of " + name + "."}
	if name == v.who.OwnAccount() {
		done = outcome{next: views.With("/login", "error", auth.SignInEnded, "return", accountsPath)}
	}
	return done, v.who.SetPassword(v.ctx, name, v.form.Get("current"), v.form.Get("password"))
}

// tokenHolder is a local account, or with a project one of its roles.
type tokenHolder struct{ project, name string }

func holderOf(v *visit) tokenHolder {
	return tokenHolder{v.field("role-of"), cmp.Or(v.field("name"), v.who.OwnAccount())}
}

func (h tokenHolder) String() string {
	return h.name + views.When(h.project != "", " of project "+h.project)
}

func (h tokenHolder) path(below string, pairs ...string) string {
	return views.With(accountsPath+below, append(pairs, "name", h.name, "role-of", h.project)...)
}

func (h tokenHolder) token(t api.RoleToken, denied string) views.Token {
	return views.Token{
		ID: t.ID, IssuedAt: time.Unix(t.IssuedAt, 0), ExpiresAt: views.When(t.ExpiresAt != 0, time.Unix(t.ExpiresAt, 0)),
		Revoke: views.Action{Label: "Revoke", Style: views.Danger, Dialog: h.path("/revoke", "id", t.ID, "issued", strconv.FormatInt(t.IssuedAt, 10)), Denied: denied},
	}
}

func askToken(v *visit) (templ.Component, error) {
	holder := holderOf(v)
	spans := []views.Option{{Value: "30", Label: "30 days"}, {Value: "90", Label: "90 days"}, {Value: "365", Label: "A year"}, {Value: "0", Label: "Until it is revoked"}}
	return views.FormDialog(views.Form{
		Dialog: views.Dialog{Title: "Make a token for " + holder.String(), Submit: "Make", Post: holder.path("/token")},
		Groups: []views.FieldGroup{{Fields: []views.Field{
			{Name: "id", Label: "ID", Hint: "What it is for, such as ci."}, {Kind: views.Select, Name: "days", Label: "Good for", Options: spans},
		}}},
		Warnings: views.When(holder.project == "", gitWarnings(v, model.Setting{Kind: model.SettingAccounts})),
	}), nil
}

func makeToken(v *visit) (outcome, error) {
	holder, span := holderOf(v), time.Duration(min(v.number("days", 30), 36500))*24*time.Hour
	var token string
	var err error
	if holder.project == "" {
		token, err = v.who.IssueToken(v.ctx, holder.name, v.field("id"), span)
	} else {
		token, err = v.who.IssueRoleToken(v.ctx, holder.project, holder.name, v.field("id"), span)
	}
	return outcome{dialog: views.Secret("The token of "+holder.String(), token)}, err
}

func askRevoke(v *visit) (templ.Component, error) {
	holder := holderOf(v)
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{Title: "Revoke a token of " + holder.String(), Submit: "Revoke", Destroys: true, Post: holder.path("/revoke", "id", v.field("id"), "issued", v.field("issued"))},
		Text:   "Whatever uses the token " + v.field("id") + " is refused from now on.",
	}), nil
}

func revokeToken(v *visit) (outcome, error) {
	holder, done := holderOf(v), outcome{said: "Revoked the token."}
	if holder.project == "" {
		return done, v.who.RevokeToken(v.ctx, holder.name, v.field("id"))
	}
	return done, v.who.RevokeRoleToken(v.ctx, holder.project, holder.name, v.field("id"), int64(v.number("issued", 0)))
}
