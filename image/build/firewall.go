package build

const firewallDropIn = dropInDir + "/00-firewall.toml"

// TurnOnFirewall is for a whole root, whose network nothing else protects. Call it between AddBoard and LoadConfig.
// The table is empty, so it overrides none of the board's keys, not even "enabled".
func (b *Builder) TurnOnFirewall() {
	if _, taken := b.Parts.Board[firewallDropIn]; !taken && !b.isVendors("firewall") {
		b.Parts.Board.Text(firewallDropIn, "# To turn it off, set enabled = false in the board or a drop-in.\n"+
			"[plugins.firewall]\n")
	}
}
