<system version="1">
  <cpu numaid="0" affinity="ff">
    <pci busid="0ffe:10:00.0" class="0x060400" vendor="0x10de" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0ffe:1a:00.0" class="0x030200" vendor="0x10de" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu>
          <nvlink target="0ffe:1b:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0ffe:1b:00.0" class="0x030200" vendor="0x10de" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu>
          <nvlink target="0ffe:1a:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0ffe:1c:00.0" class="0x020700" vendor="0x15b3" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_0"/>
          <net name="eth0"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
