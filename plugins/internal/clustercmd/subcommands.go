package clustercmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const rebootNotice = ` The node reboots to finish; "keelson status" shows each step.`

func (s session) members(ctx context.Context) error {
	asJSON := s.flags.Bool("json", false, "")
	if err := s.parse(0); err != nil {
		return err
	}
	members, err := s.cluster.Members(ctx, s.host)
	if err != nil {
		return err
	} else if *asJSON {
		return json.NewEncoder(s.Stdout).Encode(members)
	}
	rows := [][]string{{"NAME", "ROLE", "NODE", "DATASTORE", "ADDRESS"}}
	for _, m := range members {
		rows = append(rows, []string{m.Name, string(m.Role), m.Node, m.Datastore, m.Address})
	}
	return printTable(s.Stdout, rows)
}

func (s session) invite(ctx context.Context) error {
	named, valid := s.flags.String("role", "", ""), s.flags.Duration("valid", 24*time.Hour, "")
	if err := s.parse(0); err != nil {
		return err
	}
	role, err := bootstrap.ParseRole(*named)
	if err == nil && *valid <= 0 {
		err = errors.New("--valid must be more than 0")
	}
	if err != nil {
		return s.misuse(err)
	}
	if rotator, rotates := s.cluster.(Rotator); rotates {
		if err := rotator.RequireNoRotation(ctx, s.host); err != nil {
			return err
		}
	}
	dropIn, err := s.cluster.Invite(ctx, s.host, role, time.Now().Add(*valid))
	if err != nil {
		return err
	}
	content, err := dropIn.Marshal()
	if err == nil {
		_, err = s.Stdout.Write(content)
	}
	return err
}

func (s session) tokens(ctx context.Context) error {
	if err := s.parse(0); err != nil {
		return err
	}
	tokens, err := s.cluster.Tokens(ctx, s.host)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "EXPIRES", "PURPOSE"}}
	for _, token := range tokens {
		rows = append(rows, []string{token.ID, token.Expires, token.Purpose})
	}
	return printTable(s.Stdout, rows)
}

func (s session) revoke(ctx context.Context) error {
	if err := s.parse(1); err != nil {
		return err
	}
	id := bootstrap.Token(s.flags.Arg(0)).ID()
	return s.report(s.cluster.Revoke(ctx, s.host, id), "Token "+id+" is revoked. Nodes that have joined with it stay.")
}

func (s session) leave(ctx context.Context) error {
	if err := s.parse(0); err != nil {
		return err
	}
	return s.report(s.cluster.Leave(ctx, s.host),
		`This node is leaving. If the cluster goes on listing it, run "keelson cluster remove-member" there.`+rebootNotice)
}

func (s session) removeMember(ctx context.Context) error {
	if err := s.parse(1); err != nil {
		return err
	}
	name := s.flags.Arg(0)
	done := fmt.Sprintf(`%s is no longer a member. If it is in other hands, `+
		`its keys work until "keelson cluster rotate-ca".`, name)
	return s.report(s.cluster.RemoveMember(ctx, s.host, name), done)
}

func (s session) reset(ctx context.Context) error {
	var options nodestate.ResetOptions
	s.flags.BoolVar(&options.Factory, "factory", false, "")
	s.flags.BoolVar(&options.Force, "force", false, "")
	sure := s.flags.Bool("yes", false, "")
	if err := s.parse(0); err != nil {
		return err
	} else if !*sure {
		return s.misuse(errors.New("a reset erases data permanently, so it needs --yes"))
	}
	if options.Factory && !options.Force {
		if err := factoryreset.RequireDataDisks(ctx, s.host); err != nil {
			return err
		}
	}
	return s.report(s.cluster.Reset(ctx, s.host, options), "The reset is scheduled."+rebootNotice)
}

func (s session) found(context.Context) error {
	sure := s.flags.Bool("yes", false, "")
	if err := s.parse(0); err != nil {
		return err
	}
	founder, able := s.cluster.(Founder)
	if !able {
		return errors.New("this engine founds no sites")
	} else if !*sure {
		return s.misuse(errors.New("if a node that is off has a cluster, this makes a second one, so it needs --yes"))
	}
	return s.report(founder.FoundAnyway(), `This node founds the cluster unless it hears one; "keelson status" shows it.`)
}

func (s session) rotateCA(ctx context.Context) error {
	if err := s.parse(0); err != nil {
		return err
	}
	rotator, can := s.cluster.(Rotator)
	if !can {
		return errors.New(`this engine cannot replace its authorities: to be rid of keys that have leaked, ` +
			`back up the workloads, run "keelson reset --yes --factory" on each node, and set up a new site`)
	}
	nodes, err := rotator.RotateCA(ctx, s.host)
	return s.report(err, "The rotation is scheduled for these nodes: "+strings.Join(nodes, ", ")+".\n"+
		`Take out any that is lost with "keelson cluster remove-member". "keelson why ca-rotation" shows each step.`)
}
