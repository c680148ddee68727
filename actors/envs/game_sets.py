"""The standard sets of Atari games, by their ROMs' names."""

_ATARI_5 = "battle_zone double_dunk name_this_game phoenix qbert"  # Aitchison et al. 2023
_ATARI_26 = """
    alien amidar assault asterix bank_heist battle_zone boxing breakout chopper_command
    crazy_climber demon_attack freeway frostbite gopher hero jamesbond kangaroo krull
    kung_fu_master ms_pacman pong private_eye qbert road_runner seaquest up_n_down
"""  # Kaiser et al. 2020
_OTHER_31 = """
    asteroids atlantis beam_rider berzerk bowling centipede defender double_dunk enduro
    fishing_derby gravitar ice_hockey montezuma_revenge name_this_game phoenix pitfall riverraid
    robotank skiing solaris space_invaders star_gunner surround tennis time_pilot tutankham
    venture video_pinball wizard_of_wor yars_revenge zaxxon
"""

GAME_SETS = {
    "atari-5": _ATARI_5.split(),
    "atari-26": _ATARI_26.split(),
    "atari-57": sorted((_ATARI_26 + _OTHER_31).split()),
}
